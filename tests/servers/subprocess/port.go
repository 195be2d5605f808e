package subprocess

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These ports are below those that the kernel hands out, so no connection takes one while its server starts or restarts.
const firstPort, portCount = 20000, 12000

// reservations keeps the sockets from being collected, which would close them.
var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePort returns a loopback TCP port that nothing listens on. While this program runs, no other call returns the same
// port, here or in another test program: the UDP port of the same number is held as a lock.
func FreePort() (port int, err error) {
	for range 100 {
		port = firstPort + rand.IntN(portCount)
		err = reserve(fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func reserve(address string) error {
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.sockets = append(reservations.sockets, lock)

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
