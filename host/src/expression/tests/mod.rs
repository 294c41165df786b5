mod manual;
mod values;
