<?php

// truth.php SEED SECONDS HAZARD...
//
// Code with eraNNNNN in its name or its file runs only under that process name. Closures and the
// code of included files are freed for the next.

declare(strict_types=1);

const SOURCE = <<<'PHP'
    <?php
    $step = fn (int $state): int => ($state * 31 + 7) & 0xffff;
    $steps = function (int $count) use ($step) {
        for ($state = 0; $state < $count; $state++) {
            yield $step($state);
        }
    };
    return function () use ($steps) {
        for ($round = 0; $round < 200; $round++) {
            array_map(fn ($state) => $state + 1, iterator_to_array($steps(999)));
        }
    };
    PHP;

function live(string $name, callable $era): void
{
    file_put_contents('/proc/self/comm', $name);
    $era();
    file_put_contents('/proc/self/comm', 'between');
}

function load(string $name): Closure
{
    file_put_contents("$name.php", SOURCE);
    $era = require "$name.php";
    unlink("$name.php");
    return $era;
}

function free(string $name): void
{
    live($name, load($name));
}

function fibers(string $name): void
{
    (new Fiber('free'))->start($name);
}

/** A class gets its own copy of a trait's method, and `__call` goes through one shared function. */
function classes(string $name): void
{
    eval("trait {$name}_trait { function __call(\$name, \$eras) { \$eras[0](); } }
        class $name { use {$name}_trait; }");
    $era = load($name);
    live($name, fn () => (new $name())->$name($era));
}

mt_srand((int) $argv[1]);
$hazards = array_slice($argv, 3);
for ($era = 1, $end = microtime(true) + (int) $argv[2]; microtime(true) < $end; $era++) {
    $hazards[mt_rand(0, count($hazards) - 1)](sprintf('era%05d', $era));
    gc_collect_cycles();
}
