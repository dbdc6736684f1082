-- Runs after every start of the database, so each step may be repeated.
SELECT 'CREATE ROLE "www-data" LOGIN'
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'www-data') \gexec

CREATE TABLE IF NOT EXISTS visits (at timestamptz NOT NULL DEFAULT now());
GRANT SELECT, INSERT ON visits TO "www-data";
