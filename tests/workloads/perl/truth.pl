#!/usr/bin/perl
# truth.pl SEED SECONDS HAZARD...
#
# A package, a sub or a file with eraNNNNN in its name runs only under that thread name.
## no critic (ProhibitStringyEval, ProhibitNoWarnings, RequireFinalReturn)

use v5.32;
use warnings;
no warnings 'redefine';

my $WORK = 'my $state = 0; for (1 .. 30_000) { $state = $step->($state) }';
my $STEP = 'my $step = sub { ($_[0] * 31 + 7) & 0xffff };';

sub call_thread {
    my ($name) = @_;
    open my $comm, '>', '/proc/thread-self/comm' or die $!;
    print {$comm} $name;
    close $comm or die $!;
}

sub live {
    my ($era, $code) = @_;
    call_thread($era);
    $code->();
    call_thread('between');
}

sub compile {
    my ($era, $source) = @_;
    eval qq{\n#line 1 "$era.pl"\n$source} or die $@;
}

# The sub can run a piece of code first.
sub define {
    my ($era, $first) = @_;
    compile($era, "package \u$era; sub $era { $first; $STEP $WORK } \\&$era");
}

my %HAZARDS = (
    # One sub has one body after another.
    redefine => sub { live($_[0], compile($_[0], "sub same { $STEP $WORK } \\&same")) },
    undef    => sub { my $sub = define($_[0], ''); live($_[0], $sub); undef &{$sub} },

    # A sub loses its glob or its package while it runs.
    globs   => sub { live($_[0], define($_[0], "delete \$::{'\u$_[0]::'}{$_[0]}")) },
    stashes => sub { live($_[0], define($_[0], "delete \$::{'\u$_[0]::'}")) },

    # The package's table grows, and its name moves with it.
    growth => sub { live($_[0], define($_[0], "no strict; \${'\u$_[0]::v' . \$_} = 1 for 1 .. 2000")) },
    evals  => sub {
        my ($era) = @_;
        live($era, sub { compile($era, "$STEP my \$n = 0; \$n = \$step->(\$n) for 1 .. 3000; 1") for 1 .. 10 });
    },
    threads => sub {
        my ($era) = @_;
        require threads;
        threads->create(sub { live($era, define($era, '')) })->join;
    },
);

my ($seed, $seconds, @hazards) = @ARGV;
srand $seed;
my ($finish, $number) = (time + $seconds, 0);
while (time <= $finish) {
    my $era = sprintf 'era%05d', ++$number;
    $HAZARDS{ $hazards[ rand @hazards ] }->($era);
    delete $::{"\u${era}::"};
}
