#!/bin/bash
# scripts.sh JOB SECONDS: real work for Debian's Ruby or PHP, in the current folder. Servers listen on
# the loopback of a network namespace.
set -euo pipefail
job=$1 seconds=$2
PATH=/usr/bin:/usr/sbin:/bin

load() {
    curl --silent --fail --retry 60 --retry-connrefused --retry-delay 1 --noproxy '*' "$1"
    wrk --threads 1 --connections 4 --timeout 30 --duration "$((seconds * 2))" "$1"
}

case $job in
puma | dokuwiki) exec unshare --net bash "$0" "serve-$job" "$seconds" ;;
serve-puma)
    ip link set lo up
    puma --quiet --workers 2 --bind tcp://127.0.0.1:8080 "$(dirname "$0")/../ruby/shop.ru" &
    load http://127.0.0.1:8080/items
    kill $!
    ;;
serve-dokuwiki)
    ip link set lo up
    printf '%s\n' '[global]' 'error_log=/dev/stderr' '[www]' user=www-data listen=127.0.0.1:9000 \
        pm=static pm.max_children=2 >fpm.conf
    cat >nginx.conf <<END
daemon off; pid $PWD/nginx.pid; error_log stderr; events {}
http { access_log off; server { listen 127.0.0.1:8080; root /usr/share/dokuwiki;
    location / { include /etc/nginx/fastcgi.conf; fastcgi_pass 127.0.0.1:9000; } } }
END
    php-fpm8.2 --nodaemonize --fpm-config fpm.conf &
    php=$!
    until (exec 3<>/dev/tcp/127.0.0.1/9000) 2>/dev/null; do sleep 0.1; done
    nginx -c "$PWD/nginx.conf" &
    load 'http://127.0.0.1:8080/doku.php?id=wiki:syntax&purge=1'
    kill $! "$php"
    ;;
phpcs) phpcs --standard=PSR12 --report=summary /usr/share/dokuwiki/inc || true ;;
esac >/dev/null
wait
