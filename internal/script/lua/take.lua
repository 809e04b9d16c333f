-- Takes every key or none. A caller whose turn it is may overwrite markers.
-- KEYS: the names. ARGV: side, token, ttl, (mode), (slot), turn...
-- Reply: 1, or {status, index of a key that is taken}.
local turn = read_turn()
if turn then pcall(move_up, turn) end

local refused
for i, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  local marker = turn and marked(value)
  -- Tickets of different names do not compare, and a caller of several names
  -- would never find all of them unreserved.
  if value and not (marker and (key ~= turn.key or may_pass(turn, marker))) then
    if refusal(key, value, '') == -1 then return {-1, i - 1} end
    refused = refused or {0, i - 1}
  end
end
if refused then return refused end

for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[2], 'PX', ARGV[3]) end
return 1
