<?xml version="1.0" encoding="UTF-8"?>
<!-- Debezium's MariaDB connector, as a Kafka Connect plugin. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>mortise</groupId>
  <artifactId>cdc-mariadb</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-mariadb</artifactId>
      <version>3.2.0.Final</version>
    </dependency>
  </dependencies>
</project>
