-- Two accounts, far enough apart to lie in different pages, and two transfers between them.
BEGIN;
CREATE TABLE account(name TEXT, balance INTEGER, notes BLOB);
INSERT INTO account VALUES ('alice', 100, zeroblob(3000)), ('bob', 0, zeroblob(3000));
COMMIT;

BEGIN;
UPDATE account SET balance = balance - 10 WHERE name = 'alice';
UPDATE account SET balance = balance + 10 WHERE name = 'bob';
COMMIT;

BEGIN;
UPDATE account SET balance = balance - 25 WHERE name = 'alice';
UPDATE account SET balance = balance + 25 WHERE name = 'bob';
COMMIT;
