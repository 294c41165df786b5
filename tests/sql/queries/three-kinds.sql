SELECT o.id, p.paid * r.rate AS dollars, s.city
FROM orders o
JOIN payments p ON o.id = p.id AND p.settled BETWEEN o.placed AND o.placed + INTERVAL '1' MINUTE
LEFT JOIN rates FOR SYSTEM_TIME AS OF o.placed AS r ON r.currency = o.currency
LEFT JOIN shoppers s ON s.name = o.shopper;
