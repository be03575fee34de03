// Package lowered calls with the stack pointer below its frame, as the runtime's callCgoMmap does.
package lowered

// Call spins for a moment.
func Call()

var sum int

//go:noinline
func spin() {
	for round := 0; round < 200000; round++ {
		sum ^= round
	}
}
