-- Gives a failed attempt's keys back to the handle. Deleting them would let
-- rivals that split the nodes destroy the lock between them.
-- KEYS: the names. ARGV: side, the handle's id, token.
local left = redis.call('PTTL', note)
for _, key in ipairs(KEYS) do
  if redis.pcall('GET', key) == ARGV[3] then
    if left > 0 then
      redis.call('SET', key, handle_token, 'PX', left)
    else
      redis.call('DEL', key)
      pcall(call, key, '', true)
    end
  end
end
return DONE
