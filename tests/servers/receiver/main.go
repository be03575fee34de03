// A stand-in for Pyroscope, on its published API, that prints each request and each sample as a
// line of JSON. It fails on demand: while its -answer file holds a status, or "slow", so does it.
// A status followed by the name of a service or a profile is for that one alone.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect"
)

var (
	listen   = flag.String("listen", "127.0.0.1:4040", "the address to listen on")
	answer   = flag.String("answer", "", "a file with the fault to act out")
	maxBody  = flag.Int64("max-body", 2<<20, "a longer request gets 413")
	identity = flag.String("identity", "", "serve TLS with the key and certificate in this file")
	clientCA = flag.String("client-ca", "", "demand a client certificate from this authority")
	proxyTo  = flag.String("proxy-to", "", "be a proxy to this one address instead")
)

func report(record map[string]any) {
	if err := json.NewEncoder(os.Stdout).Encode(record); err != nil {
		log.Fatal(err)
	}
}

func withFaults(next http.Handler) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		content, _ := os.ReadFile(*answer)
		fault := string(content)
		if strings.Contains(fault, " ") {
			fault = ""
		}
		if request.ContentLength > *maxBody {
			fault = "413"
		}
		record := map[string]any{"fault": fault, "headers": request.Header}
		if request.TLS != nil && len(request.TLS.PeerCertificates) > 0 {
			record["client"] = request.TLS.PeerCertificates[0].Subject.CommonName
		}
		report(record)
		if fault == "" {
			next.ServeHTTP(response, request)
			return
		}
		_, _ = io.Copy(io.Discard, request.Body)
		status, err := strconv.Atoi(fault)
		if err != nil {
			<-request.Context().Done()
			return
		}
		if status == http.StatusTooManyRequests {
			response.Header().Set("Retry-After", "1")
		}
		// A careless server repeats what it was sent.
		http.Error(response, "not with "+request.Header.Get("Authorization"), status)
	}
}

func main() {
	flag.Parse()
	routes := http.NewServeMux()
	routes.Handle(pushv1connect.NewPusherServiceHandler(pusher{}))
	server := http.Server{Addr: *listen, Handler: withFaults(routes), TLSConfig: &tls.Config{}}
	if *proxyTo != "" {
		server.Handler = proxy(*proxyTo)
	}
	if *clientCA != "" {
		authority, err := os.ReadFile(*clientCA)
		if err != nil {
			log.Fatal(err)
		}
		server.TLSConfig.ClientAuth = tls.RequireAndVerifyClientCert
		server.TLSConfig.ClientCAs = x509.NewCertPool()
		server.TLSConfig.ClientCAs.AppendCertsFromPEM(authority)
	}
	if *identity != "" {
		log.Fatal(server.ListenAndServeTLS(*identity, *identity))
	}
	log.Fatal(server.ListenAndServe())
}
