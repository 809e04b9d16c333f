-- The waiter that a marker names, or nil for any other value.
local function marked(value)
  if type(value) ~= 'string' then return end
  local ticket, id = string.match(value, '^q1next:(%d+):(%x+)$')
  return ticket and {id = id, ticket = ticket}
end
