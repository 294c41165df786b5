CREATE TABLE labels (code BIGINT, label STRING) WITH ('connector' = 'filesystem', 'path' = 'labels.csv', 'format' = 'csv');
SELECT b.auction, b.price, l.label FROM (SELECT *, PROCTIME() AS seen FROM bid) b
JOIN labels FOR SYSTEM_TIME AS OF b.seen AS l ON MOD(b.auction, 10000) = l.code;
