-- Sets the TTL of each key that holds its token.
-- KEYS: the names. ARGV: side, then token and ttl for each key.
-- Reply: 1, or a status a key.
local values, statuses, all = redis.call('MGET', unpack(KEYS)), {}, true
for i = 1, #KEYS do
  statuses[i] = values[i] == ARGV[2 * i] and redis.call('PEXPIRE', KEYS[i], ARGV[2 * i + 1]) or 0
  all = all and statuses[i] == 1
end
return all and 1 or statuses
