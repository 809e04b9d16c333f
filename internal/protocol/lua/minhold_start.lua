-- Notes when a minimum hold ends by the node's own clock.
-- ARGV: side, the claim's id, minimum hold, life of the note.
redis.call('SET', side .. 'minhold:' .. ARGV[2], string.format('%.0f', now() + ARGV[3]), 'PX', ARGV[4])
return DONE
