-- Updates and deletes reach the rows that they are part of.
SELECT o.id, o.shopper, s.city, s.tier
FROM orders o LEFT JOIN shoppers s ON o.shopper = s.name WHERE s.tier IS NULL OR s.tier > 1;
