-- WHERE sees the version that was current, not an older one that would pass.
SELECT o.id, r.rate, r.changed
FROM orders o JOIN rates FOR SYSTEM_TIME AS OF o.placed r ON r.currency = o.currency
WHERE r.rate < 1.12;
