CREATE TABLE payments (id BIGINT, card STRING)
  WITH ('connector' = 'filesystem', 'path' = 'payments.jsonl', 'format' = 'json');

CREATE FUNCTION mask_card(card STRING) RETURNS STRING AS '.' WITH ('keep' = '4');

SELECT id, mask_card(card) AS card FROM payments;
