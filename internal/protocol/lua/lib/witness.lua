-- The id of the node's witness, which changes with every loss of data.
local function witness_id()
  return string.match(redis.call('GET', side .. 'witness') or '', '^%S*')
end
