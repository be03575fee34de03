use proptest::prelude::*;

use super::*;
use crate::runtimes::LAUNCHERS;

fn app(executable: &[u8], command_line: &[u8]) -> App {
    super::app(LAUNCHERS, executable, command_line)
}

fn terminate<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    words.into_iter().flat_map(|word| word.bytes().chain([0])).collect()
}

/// The first word is the executable too. A `~` is a space within a word.
fn app_of(line: &str) -> App {
    let words: Vec<_> = line.split(' ').map(|word| word.replace('~', " ")).collect();
    app(words[0].as_bytes(), &terminate(words.iter().map(String::as_str)))
}

#[test]
fn the_program_is_found_among_options_and_their_values() {
    for (line, name) in [
        ("/usr/bin/python3.11 /srv/shop.py --token SECRET", "shop.py"),
        ("python3.13t -uB -W ignore -X dev -Xutf8 -- shop.py", "shop.py"),
        ("python3 -Im http.server 8000", "http.server"),
        ("python3 -mshop.web -c SECRET", "shop.web"),
        ("python3 --check-hash-based-pycs always app/", "app"),
        ("python3 /venv/bin/gunicorn -w 4 -b db:5432 -e KEY=a:b --preload shop:app", "shop:app"),
        ("python3 /venv/bin/gunicorn --name SECRET -Dk gevent shop.wsgi -w4", "shop.wsgi"),
        ("python3 -m gunicorn --chdir /srv shop:create(key='SECRET')", "shop:create"),
        ("python3 /venv/bin/gunicorn -c python:SECRET", "gunicorn"),
        ("python3 -m uvicorn --header x:SECRET --reload cart.main:api --port 80", "cart.main:api"),
        ("python3 /venv/bin/celery -b amqp://me:SECRET@queue -A tasks worker", "tasks"),
        ("python3 -m celery --app=shop.jobs:app worker", "shop.jobs:app"),
        ("python3 /venv/bin/daphne --access-log SECRET shop.asgi:app", "shop.asgi:app"),
        ("python3 /venv/bin/daphne -v 2 -s SECRET --proxy-headers shop.asgi:app", "shop.asgi:app"),
        ("python3 -m hypercorn --access-log SECRET -Dw 2 shop:app", "shop:app"),
        ("python3 -m uvicorn --ws SECRET --access-log shop:app", "shop:app"),
        ("python3 -m granian --interface asgi --ws shop:app", "shop:app"),
        ("python3 /venv/bin/waitress-serve --ident SECRET --ipv6 shop:app", "shop:app"),
        ("python3 /venv/bin/gunicorn --do-handshake-on-connect shop:app", "shop:app"),
        ("python3 /venv/bin/celery -qA tasks worker", "tasks"),
        ("python3 /venv/bin/celery worker -l info -A tasks", "tasks"),
        ("python3 /venv/bin/flask --debug invite --app SECRET", "flask"),
        ("java --source~17 /usr/bin/greet SECRET", "greet"),
        ("node --tls-keylog SECRET.js --experimental-vm-modules .bin/jest", "jest"),
        ("ruby -0777nW0Ku -W:no-deprecated -i.before fix.rb SECRET", "fix.rb"),
        ("ruby -W0r SECRET -Ke -00I SECRET --parser prism fix.rb", "fix.rb"),
        ("bash -login -noprofile -init-file SECRET job.sh SECRET SECRET", "job.sh"),
        ("zsh -oerrexit -O job.sh SECRET SECRET", "job.sh"),
        ("mksh -T SECRET -eo nounset job.sh SECRET", "job.sh"),
        ("java -Xmx1g -Dkey=SECRET -jar /srv/shop.jar SECRET", "shop.jar"),
        ("java -jar -server shop.jar", "shop.jar"),
        ("java -cp a.jar:b.jar --add-opens java.base/x=ALL com.shop.Main SECRET", "com.shop.Main"),
        ("java --enable-preview -classpath . Main", "Main"),
        ("java -p mods -m shop/com.shop.Main", "com.shop.Main"),
        ("java --module=shop", "shop"),
        ("java @options com.shop.Main SECRET", "com.shop.Main"),
        ("java --source 17 tools/Hello.java", "Hello.java"),
        ("node --max-old-space-size=4096 -r ./trace.js --import tsx server.js -e x", "server.js"),
        ("node --enable-source-maps /usr/bin/npm start", "npm"),
        ("nodejs --some-new-flag dist/main.mjs", "main.mjs"),
        ("ruby3.1 -w -I lib -rjson -W0 --yjit worker.rb SECRET", "worker.rb"),
        ("ruby /usr/bin/bundle exec sidekiq -r SECRET", "sidekiq"),
        ("ruby /usr/bin/bundle exec KEY=SECRET~rake", "bundle"),
        ("php8.2 -d key=SECRET -c php.ini artisan queue:work", "artisan"),
        ("php -f cron.php -- SECRET", "cron.php"),
        ("bash -euo pipefail +O extglob --norc ./deploy.sh SECRET", "deploy.sh"),
        ("/bin/dash - /etc/cron.daily/rotate", "rotate"),
        ("/bin/busybox sh -e init.sh", "init.sh"),
    ] {
        assert_eq!(app_of(line).name(), Some(name), "{line}");
    }
}

#[test]
fn no_inline_program_and_no_doubtful_word_is_taken() {
    for line in [
        "python3 -c SECRET SECRET",
        "python3 -ucSECRET SECRET",
        "python3 - SECRET",
        "python3 /dev/fd/63 SECRET",
        "python3 -Z SECRET",
        "java @all SECRET",
        "java --new-option SECRET Main",
        "node -e SECRET SECRET.js",
        "node -pe SECRET",
        "node --eval=SECRET SECRET",
        "node --new-option SECRET server.js",
        "ruby -ne SECRET SECRET",
        "ruby -0777ne SECRET",
        "ruby -00pe SECRET",
        "ruby -W0e SECRET",
        "ruby -We SECRET",
        "ruby -Kue SECRET",
        "ruby -T1e SECRET",
        "ruby -Ze -w SECRET",
        "java @all -m SECRET",
        "java @all my.SECRET",
        "node --experimental-new SECRET server.js",
        "node --experimental_loader SECRET.mjs server.js",
        "zsh -o SHIN_STDIN SECRET",
        "dash -o stdin SECRET",
        "ksh93 echo~SECRET",
        "ksh93 token=SECRET;run",
        "php -r SECRET SECRET",
        "php -- SECRET",
        "sh -c SECRET SECRET",
        "bash -o pipefail -lc SECRET",
        "bash -s SECRET",
        "busybox cat SECRET",
        "node_exporter SECRET",
        "php-fpm8.2 SECRET",
        "sha256sum SECRET",
    ] {
        assert_eq!(app_of(line), App::Unknown, "{line}");
    }
    assert_eq!(app(b"python3", b"python3\0cut_sho"), App::Unknown);
    assert_eq!(app_of(&format!("python3 {}", "x".repeat(256))), App::Unknown);
    assert_eq!(app_of("python3 -c from~multiprocessing.spawn~import~x"), App::AsParent);
}

#[test]
fn what_a_title_has_overwritten_is_not_read() {
    let app = |line: &[u8]| app_of_running(LAUNCHERS, b"/usr/bin/python3.11", line);
    assert_eq!(app(b"/venv/bin/python\0shop.py\0").name(), Some("shop.py"));
    assert_eq!(app(b"php\0-d\0key=SECRET\0"), App::AsParent);
    assert_eq!(app(b"gunicorn: worker [shop:app]\0\0"), App::Named("shop:app".into()));
    for line in [&b"my worker\0CRET\0"[..], b"python3 worker\0CRET\0", b"gunicorn: master [name]\0"]
    {
        assert_eq!(app(line), App::AsParent);
    }
}

#[test]
fn a_common_script_gets_its_folder() {
    for (path, name, needs_folder) in [
        ("/srv/shop/main.py", "shop/main.py", false),
        ("/srv/shop/orders.py", "orders.py", false),
        ("/srv/shop/dist/index.js", "shop/dist/index.js", false),
        ("/srv/cart/../shop/./app.jar", "shop/app.jar", false),
        ("/main.py", "main.py", false),
        ("shop/main.py", "shop/main.py", false),
        ("./main.py", "main.py", true),
        ("../src/main.py", "src/main.py", true),
    ] {
        let app = script(path);
        assert_eq!(app.program().unwrap().name, name);
        assert_eq!(app.relative_script().is_some(), needs_folder, "{path}");
    }
}

#[test]
fn a_program_goes_by_the_name_that_started_it_and_never_by_its_title() {
    for (first, name) in [
        ("/usr/bin/redis-server", "redis-server"),
        ("-bash", "bash"),
        ("/proc/self/exe", ""),
        ("worker for /home/SECRET", ""),
        ("token=SECRET", ""),
    ] {
        assert_eq!(started_as(&terminate([first, "SECRET"])), name);
    }
    assert_eq!(running_as(b"SECRET\0", b"/usr/bin/redis-server"), "redis-server");
    assert_eq!(running_as(b"/usr/bin/perl\0-w\0./tool\0", b"./tool"), "perl");
    assert_eq!(running_as(b"SECRET\0", b"/proc/self/fd/9"), "");
}

#[test]
fn titles_give_roles() {
    for (title, expected) in [
        ("postgres: checkpointer ", "checkpointer"),
        ("postgres: 15/main: walwriter ", "walwriter"),
        ("postgres: 15/main: autovacuum worker shop", "autovacuum worker"),
        ("postgres: alice shop 10.0.0.7(51234) SELECT", "backend"),
        ("postgres: checkpointer shop [local] idle in transaction", "backend"),
        ("postgres: main: walsender copier ::1(5432) streaming 0/3000148", "walsender"),
        ("postgres: some extension's worker", ""),
        ("/usr/lib/postgresql/15/bin/postgres", ""),
        ("nginx: master process nginx -g secret", "master"),
        ("nginx: worker process is shutting down", "worker"),
        ("php-fpm: pool www", "worker"),
        ("[celeryd: celery@host:ForkPoolWorker-12]", "worker"),
        ("sshd: alice@pts/0", "session"),
    ] {
        assert_eq!(role(title.as_bytes()), expected, "{title}");
    }
}

#[test]
fn both_variables_are_read_as_opentelemetry_reads_them() {
    let attributes = "OTEL_RESOURCE_ATTRIBUTES=service.namespace=x, service.name = my%20shop ,k=v";
    let service = declared_service(&terminate(["A=1", attributes, "OTEL_SERVICE_NAME=cart"]));
    assert_eq!((&*service.name, &*service.attribute), ("cart", "my shop"));
    assert_eq!(declared_service(b"OTEL_SERVICE_NAME=cut sho"), Default::default());
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    /// Whatever options come before an inline program, neither it nor its arguments are the app.
    #[test]
    fn an_inline_program_stays_secret(
        (interpreter, inline) in prop::sample::select(vec![
            ("python3", "-c"), ("node", "-e"), ("ruby", "-e"), ("php", "-r"), ("bash", "-c"),
        ]),
        options in prop::collection::vec("-[a-zA-Z]{1,2}=|--[a-z]{1,8}=x|-[iuvx]|--[a-b]{3}", 0..4),
    ) {
        let options = options.iter().filter(|it| interpreter != "bash" || !it.contains(['o', 'O']));
        let words = [interpreter].into_iter().chain(options.map(String::as_str));
        let line = terminate(words.chain([inline, "SECRET.js", "SECRET.js"]));
        let app = app(interpreter.as_bytes(), &line);
        prop_assert!(!format!("{app:?}").contains("SECRET"), "{app:?}");
    }

    /// The same holds when the option ends a word of others.
    #[test]
    fn a_clustered_inline_program_stays_secret(
        (interpreter, word) in prop_oneof![
            (Just("ruby"), "-([acdlnpsSUvwy]|0[0-7]{0,3}|W[0-2]?|K[a-z]){0,5}e"),
            (Just("python3"), "-[bBdEiIOPqsSuvx]{0,5}c"),
            (Just("php"), "-[CeHnq]{0,4}[rBRE]"),
            (prop::sample::select(vec!["bash", "dash", "ksh", "zsh"]), "-[eilux]{0,3}c[eux]{0,2}"),
        ],
    ) {
        let line = terminate([interpreter, &word, "SECRET", "SECRET"]);
        prop_assert_eq!(app(interpreter.as_bytes(), &line), App::Unknown);
    }

    #[test]
    fn any_words_are_read(line in "(python3|java|node|ruby|php|sh|zsh|postgres: )(\0[-+@:(=/.a-coKW0é ]{0,6}){0,6}") {
        read_any_launch(line.as_bytes());
    }
}
