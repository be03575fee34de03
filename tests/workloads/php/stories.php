<?php

// stories.php MILLISECONDS STORY...
//
// Acts out each story under a thread name of its own, and reports its CPU time as burn.c does.

declare(strict_types=1);

namespace Shop;

define('MILLISECONDS', (int) ($argv[1] ?? $_SERVER['MILLISECONDS']));

function now(): int
{
    $used = getrusage();
    $seconds = $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec'];
    return ($seconds * 1000000 + $used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) * 1000;
}

function timed(string $story): void
{
    file_put_contents('/proc/self/comm', $story);
    [$start, $pid] = [now(), getmypid()];
    ("Shop\\$story")();
    printf("burned %d ns as pid %d, ns_pid %d, thread %s\n", now() - $start, $pid, $pid, $story);
    file_put_contents('/proc/self/comm', 'php');
}

function spin(int $count): int
{
    for ($state = 0; $count > 0; $count--) { // in spin
        $state = ($state * 31 + $count) & 0xffff;
    }
    return $state;
}

function hot(float $milliseconds = MILLISECONDS): int
{
    for ($state = 0, $end = now() + $milliseconds * 1e6; now() < $end;) {
        $state ^= spin(100000);
    }
    return $state;
}

class Cart
{
    public static function checkout(): int
    {
        return (new self())->total(); // from checkout
    }

    public function total(): int
    {
        $price = fn (): int => hot();
        return $price(); // from total
    }
}

function plain(): void
{
    Cart::checkout();
}

function anonymous(): void
{
    $object = new class {
        public function work(): int
        {
            return hot();
        }
    };
    $object->work();
}

function compare(int $one, int $other): int
{
    hot(MILLISECONDS / 10);
    return $one <=> $other;
}

function through_c(): void
{
    for ($round = 0; $round < 10; $round++) {
        $pair = [2, 1];
        usort($pair, 'Shop\compare');
    }
}

function builtin(): void
{
    $text = str_repeat('x', 1 << 20);
    for ($end = now() + MILLISECONDS * 1e6; now() < $end;) {
        $text .= md5($text);
    }
}

function numbers(): \Generator
{
    for ($round = 0; $round < 10; $round++) {
        yield hot(MILLISECONDS / 10);
    }
}

function generators(): void
{
    foreach (numbers() as $number) {
        continue;
    }
}

function in_fiber(): void
{
    hot();
}

function fibers(): void
{
    (new \Fiber('Shop\in_fiber'))->start();
}

function alphabets(): void
{
    eval('function größe() { 计算(); } function 计算() { Shop\hot(); }');
    \größe();
}

function descend(int $depth): int
{
    return $depth > 1 ? descend($depth - 1) + 1 : hot();
}

function deep(): void
{
    descend(400);
}

function too_deep(): void
{
    descend(900);
}

function pause(): void
{
    echo "paused\n";
    fgets(STDIN);
}

foreach (array_slice($argv ?? ['', '', 'plain'], 2) as $story) {
    timed($story);
}
