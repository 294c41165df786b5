CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, vip boolean, born date);
CREATE TABLE products (id bigint PRIMARY KEY, name text NOT NULL, weight numeric);
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer_id bigint, placed timestamp NOT NULL, paid timestamptz, slot time, terms text
);
CREATE TABLE order_lines (
    id bigint PRIMARY KEY, order_id bigint, product_id bigint,
    quantity integer NOT NULL, price numeric(12, 2) NOT NULL, note text
);
