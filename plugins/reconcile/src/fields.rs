//! Reads orders and payments by the field names and the values that the config gives.

use mortise_sdk::serde_json::Value as Json;
use mortise_sdk::{Field, Record, Result, fail};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum Values {
    One(String),
    Many(Vec<String>),
}

pub struct Fields {
    pub order_amount: String,
    pub payment_amount: String,
    pub payment_id: String,
    pub status: String,
    /// The statuses in which a payment counts. None means every status.
    pub paid: Option<Values>,
}

impl Fields {
    /// A change stream's row id comes first, since a delete may carry nothing else.
    pub fn payment_id(&self, record: &Record) -> Result<String> {
        let id = match record.operation().map(|_| record.row_id()) {
            Some(Some(id)) => Some(String::from_utf8(id)?),
            Some(None) if record.bytes().is_none() => record.before()?.and_then(|row| text_in(&row, &self.payment_id)),
            _ => record.field(&self.payment_id)?.map(|id| id.text().into_owned()),
        };
        match id {
            Some(id) => Ok(id),
            None => fail!("the payment has no `{}`", self.payment_id),
        }
    }

    pub fn is_paid(&self, record: &Record) -> Result<bool> {
        if self.paid.is_none() {
            return Ok(true);
        }
        Ok(self.counts(record.field(&self.status)?.map(Field::text).as_deref()))
    }

    /// Whether a before-image shows that the payment counted before this change.
    pub fn was_paid(&self, record: &Record) -> Result<bool> {
        Ok(record.before()?.is_some_and(|row| self.counts(text_in(&row, &self.status).as_deref())))
    }

    fn counts(&self, status: Option<&str>) -> bool {
        match &self.paid {
            None => true,
            Some(Values::One(value)) => status == Some(value),
            Some(Values::Many(values)) => values.iter().any(|value| status == Some(value)),
        }
    }
}

fn text_in(row: &Json, path: &str) -> Option<String> {
    let value = row.get(path).or_else(|| path.split('.').try_fold(row, Json::get)).filter(|value| !value.is_null())?;
    Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}
