CREATE VIEW last_order AS SELECT shopper, total, placed
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY shopper ORDER BY placed DESC) AS n FROM orders) WHERE n = 1;
SELECT b.price, o.total FROM bid b
JOIN last_order FOR SYSTEM_TIME AS OF b.ts AS o ON o.shopper = IF(b.price > 500, 'Ann', 'Bo');
