-- Outer rows are retracted as matches come.
SELECT o.id, shopper, receipt FROM orders o FULL JOIN payments p ON o.id = p.id AND p.paid > 1;
