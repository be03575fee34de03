<?php

// gaps.php ADDON DEPTH ARGUMENT...: runs bench/gaps.c from an extension, under DEPTH PHP frames, each
// of another class and file.

declare(strict_types=1);

putenv('GAPS_WORDS=gaps 1 ' . implode(' ', array_slice($argv, 3)));
$body = str_repeat("\$value = trim(\$value);\n", 20);
$call = 'dl("' . basename($argv[1]) . '");';
for ($level = 3; $level < (int) $argv[2]; $level++) {
    eval("class Handler$level { function handleRequest(\$value) {\n$body$call\n} }");
    $call = "(new Handler$level())->handleRequest('');";
}
eval($call);
