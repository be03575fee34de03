CREATE TABLE product (id integer PRIMARY KEY, name text NOT NULL, reserved integer NOT NULL);
CREATE TABLE purchase (id integer PRIMARY KEY, product_id integer NOT NULL REFERENCES product);
INSERT INTO product SELECT n, 'product ' || n, 0 FROM generate_series(1, 500) AS n;
INSERT INTO purchase SELECT n, n FROM generate_series(1, 150) AS n;
ANALYZE;
