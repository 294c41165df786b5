CREATE TABLE orders (
  id BIGINT, shopper STRING, currency STRING, total DECIMAL(10, 2), gift BOOLEAN, placed TIMESTAMP(3),
  WATERMARK FOR placed AS placed - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'json');

CREATE TABLE payments (
  receipt INT, id INT, paid DECIMAL(12, 3), millis BIGINT, settled TIMESTAMP(3),
  WATERMARK FOR settled AS settled - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'payments.jsonl', 'format' = 'json');

CREATE TABLE rates (
  currency STRING, rate DECIMAL(8, 4), changed TIMESTAMP(3),
  WATERMARK FOR changed AS changed,
  PRIMARY KEY (currency) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = 'rates.jsonl', 'format' = 'json');

CREATE TABLE shoppers (
  name STRING, city STRING, tier INT, PRIMARY KEY (name) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = 'shoppers.jsonl', 'format' = 'debezium-json');

CREATE TABLE kinds (
  id BIGINT, tiny TINYINT, big BIGINT, exact DECIMAL(38, 10), single FLOAT, wide DOUBLE, note STRING, flag BOOLEAN,
  born DATE, alarm TIME, coarse TIMESTAMP(0), fine TIMESTAMP(9), instant TIMESTAMP_LTZ(3),
  tags ARRAY<STRING>, scores MAP<STRING, ARRAY<DECIMAL(4, 1)>>, place ROW<city STRING, zip INT>
) WITH ('connector' = 'filesystem', 'path' = 'kinds.jsonl', 'format' = 'json');

CREATE TABLE auctions (
  kind INT, person ROW<id BIGINT, name STRING, state STRING, `at` TIMESTAMP(3)>,
  auction ROW<id BIGINT, item STRING, seller BIGINT, category INT, `at` TIMESTAMP(3)>,
  bid ROW<auction BIGINT, price BIGINT, `at` TIMESTAMP(3)>,
  ts AS CASE kind WHEN 0 THEN person.`at` WHEN 1 THEN auction.`at` ELSE bid.`at` END,
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'auctions.jsonl', 'format' = 'json');

CREATE VIEW person AS SELECT person.id, person.name, person.state, ts FROM auctions WHERE kind = 0;
CREATE VIEW auction AS SELECT auction.id, auction.item, auction.seller, auction.category, ts FROM auctions WHERE kind = 1;
CREATE VIEW bid AS SELECT bid.auction, bid.price, ts FROM auctions WHERE kind = 2;
