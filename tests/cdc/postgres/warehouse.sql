CREATE TABLE wide (
    line_id bigint PRIMARY KEY, quantity integer, price numeric(12, 2), note text,
    order_id bigint, placed timestamp, paid timestamptz, slot time, terms text, channel text,
    customer text, vip boolean, born date,
    product text, weight numeric
);
