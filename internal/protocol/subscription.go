package protocol

import (
	"errors"

	"github.com/gomodule/redigo/redis"
)

// Subscribe asks for the channel's messages. Any array confirms it.
func Subscribe(conn redis.Conn, channel string) error {
	return errors.Join(conn.Send("SUBSCRIBE", channel), conn.Flush())
}

// KeepAlive makes the node send something on a subscribed connection.
func KeepAlive(conn redis.Conn) error { return errors.Join(conn.Send("PING"), conn.Flush()) }

// ReadMessage reads a value from a subscribed connection, and reports false for
// one that is no message.
func ReadMessage(value any) (Message, bool) {
	push, _ := redis.Strings(value, nil)
	if len(push) != 3 || push[0] != "message" {
		return Message{}, false
	}
	return parseMessage(push[2]), true
}
