CREATE TABLE parcels (id BIGINT, van BIGINT, note STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'parcels.jsonl', 'format' = 'debezium-json');
CREATE TABLE vans (id BIGINT, depot BIGINT, note STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'vans.jsonl', 'format' = 'debezium-json');
CREATE TABLE depots (id BIGINT, note STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'depots.jsonl', 'format' = 'debezium-json');
CREATE TABLE manifests (id BIGINT, parcel STRING, van STRING, depot STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'print');

INSERT INTO manifests
SELECT parcels.id, parcels.note, vans.note, depots.note
FROM parcels JOIN vans ON parcels.van = vans.id LEFT JOIN depots ON vans.depot = depots.id;
