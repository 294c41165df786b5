-- Decimals of different scales compare by value.
SELECT o.id, total, paid FROM orders o JOIN payments p ON o.id = p.id AND o.total = p.paid;
