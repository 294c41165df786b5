-- An inner join may have its conditions in WHERE, with shifts on either side.
SELECT o.id, receipt
FROM orders o, payments p
WHERE p.id = o.id AND o.placed - INTERVAL '0.5' SECOND <= p.settled
  AND p.settled - INTERVAL '0:05' MINUTE TO SECOND < TIMESTAMPADD(SECOND, 5, o.placed);
