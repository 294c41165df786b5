-- USING gives one column for both.
CREATE TEMPORARY VIEW o AS SELECT id, shopper FROM orders;
SELECT * FROM o FULL JOIN (SELECT receipt, id FROM payments) USING (id);
