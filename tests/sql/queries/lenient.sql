-- With ignore-parse-errors, a value of the wrong type is null.
CREATE TABLE numbered (id BIGINT, shopper INT, total DECIMAL(10, 2))
WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'json', 'json.ignore-parse-errors' = 'true');
SELECT n.*, receipt FROM numbered n JOIN payments p ON n.id = p.id;
