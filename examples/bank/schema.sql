CREATE TABLE accounts (
    id      integer PRIMARY KEY,
    opening bigint NOT NULL,
    balance bigint NOT NULL,
    fence   bigint NOT NULL DEFAULT 0 -- the highest fencing token that the row has seen
);

CREATE TABLE transfers (
    payer  integer NOT NULL REFERENCES accounts,
    payee  integer NOT NULL REFERENCES accounts,
    amount bigint  NOT NULL CHECK (amount > 0)
);

-- An exception undoes the whole statement. A condition in WHERE would skip the
-- one account that a later holder has claimed, and still update the other.
CREATE FUNCTION refuse_stale_fence() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'fencing token % is stale: account % has seen %', NEW.fence, OLD.id, OLD.fence;
END $$;

CREATE TRIGGER fence BEFORE UPDATE ON accounts
    FOR EACH ROW WHEN (NEW.fence < OLD.fence) EXECUTE FUNCTION refuse_stale_fence();
