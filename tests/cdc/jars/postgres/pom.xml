<?xml version="1.0" encoding="UTF-8"?>
<!-- Debezium's PostgreSQL connector, as a Kafka Connect plugin. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>mortise</groupId>
  <artifactId>cdc-postgres</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>3.2.0.Final</version>
    </dependency>
  </dependencies>
</project>
