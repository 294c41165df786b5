SELECT o.id, o.total - p.paid AS owed, p.paid / o.total AS share, CASE WHEN p.paid >= o.total THEN 'paid' ELSE 'open' END AS state
FROM orders o JOIN payments p ON o.id + 0 = p.id;
