SELECT id FROM orders o WHERE NOT EXISTS (
  SELECT 1 FROM payments p WHERE p.id = o.id AND p.settled BETWEEN o.placed AND o.placed + INTERVAL '2' SECOND);
