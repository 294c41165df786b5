-- Both bounds of BETWEEN are inclusive.
SELECT o.id, o.total, p.paid, p.settled
FROM orders o JOIN payments p ON o.id = p.id AND p.settled BETWEEN o.placed AND o.placed + INTERVAL '10' SECOND;
