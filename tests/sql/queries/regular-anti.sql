-- WHERE can keep just the outer rows.
SELECT o.id, o.shopper FROM orders o LEFT JOIN payments p ON o.id = p.id WHERE p.receipt IS NULL;
