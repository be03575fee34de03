// Package service has what the shop's Go services share.
package service

import (
	"log"
	"net/http"
	"os"
)

// IsOn tells whether an incident is switched on.
func IsOn(incident string) bool {
	_, err := os.Stat("switches/" + incident)
	return err == nil
}

// Serve answers with the default mux, at the address that is the program's argument.
func Serve() {
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
