package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httputil"
)

// proxy forwards requests and tunnels to one address, and refuses all others.
func proxy(target string) http.HandlerFunc {
	forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}
	return func(response http.ResponseWriter, request *http.Request) {
		if request.URL.Host != target {
			http.Error(response, "not this proxy's target", http.StatusForbidden)
			return
		}
		report(map[string]any{"proxied": request.Method})
		if request.Method != http.MethodConnect {
			forward.ServeHTTP(response, request)
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			http.Error(response, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(response).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(client, server)
		_, _ = io.Copy(server, client)
	}
}
