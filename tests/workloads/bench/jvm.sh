#!/bin/bash
# jvm.sh prepare JOB, then jvm.sh run JOB SECONDS FLAG...: real work for the JVM in JAVA_HOME, in the
# current folder. Tomcat listens on the loopback of a network namespace.
set -euo pipefail
step=$1 job=$2 seconds=${3:-0} flags=("${@:4}")
PATH=$JAVA_HOME/bin:$PATH:/usr/sbin

prepare() {
    case $job in
    javac)
        jar xf "$JAVA_HOME/lib/src.zip" java.xml
        find java.xml -name '*.java' >sources
        ;;
    maven)
        {
            echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><version>1</version>'
            echo '<artifactId>all</artifactId><packaging>pom</packaging><modules>'
            for module in {1..2000}; do
                mkdir "m$module"
                echo "<project><modelVersion>4.0.0</modelVersion><artifactId>m$module</artifactId>
                    <parent><groupId>a</groupId><artifactId>all</artifactId><version>1</version></parent>
                    </project>" >"m$module/pom.xml"
                echo "<module>m$module</module>"
            done
            echo '</modules></project>'
        } >pom.xml
        ;;
    tomcat)
        tomcat10-instance-create base </dev/null
        cp -rL /usr/share/tomcat10-examples/examples base/webapps/
        ;;
    esac
}

tomcat() {
    local page=http://127.0.0.1:8080/examples/jsp/jsp2/el/basic-arithmetic.jsp
    CATALINA_BASE=$PWD/base CATALINA_OPTS="${flags[*]}" /usr/share/tomcat10/bin/catalina.sh run &
    curl --silent --fail --retry 60 --retry-connrefused --retry-delay 1 --noproxy '*' "$page"
    wrk --threads 1 --connections 8 --duration "$((seconds * 5))" "$page"
    kill $!
    wait $! || true
}

case $step-$job in
prepare-*) prepare ;;
run-*) exec unshare --net bash -c 'ip link set lo up && exec bash "$@"' - "$0" work "${@:2}" ;;
*-javac) javac "${flags[@]/#/-J}" -nowarn -d classes --patch-module java.xml=java.xml @sources ;;
*-maven) MAVEN_OPTS="${flags[*]}" mvn --offline --quiet validate ;;
*-tomcat) tomcat ;;
esac >/dev/null
