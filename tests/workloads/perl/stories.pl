#!/usr/bin/perl
# stories.pl MILLISECONDS STORY...
#
# Acts out each story under a thread name of its own, and reports its CPU time as burn.c does.
## no critic (ProhibitMultiplePackages, ProhibitStringyEval, RequireFinalReturn)

use v5.32;
use utf8;
use warnings;
use List::Util qw(first);
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

my ($MILLISECONDS, @STORIES) = @ARGV;

sub now { clock_gettime(CLOCK_THREAD_CPUTIME_ID) }

sub write_file {
    my ($path, $text) = @_;
    open my $file, '>', $path or die "$path: $!";
    print {$file} $text;
    close $file or die "$path: $!";
}

sub timed {
    my ($story, $thread) = @_;
    write_file('/proc/thread-self/comm', $thread);
    my $start = now();
    main->can($story)->();
    my $burned = int 1e9 * (now() - $start);
    write_file('/proc/thread-self/comm', 'between');
    syswrite STDOUT, "burned $burned ns as pid $$, ns_pid $$, thread $thread\n";
}

sub spin {
    my $count = 5000;
    1 while --$count;    # in spin
}

sub hot {
    my $deadline = now() + $MILLISECONDS / 1000;
    spin() while now() < $deadline;
    return 0;
}

sub repeat {
    my ($work) = @_;
    my $deadline = now() + $MILLISECONDS / 1000;
    $work->() while now() < $deadline;
}

package Shop::Cart {
    my sub price {
        for my $once (1) {
            eval { main::hot(); 1 } or die;    # from price
        }
    }

    sub checkout {
        my $anonymous = sub { Shop::Cart->total };
        $anonymous->();    # from checkout
    }

    sub total {
        my $unused = 0;    # total begins
        price();           # from total
    }
}

sub plain { Shop::Cart::checkout() }

sub compare { hot() }

# The block's last call has nothing to return to, as a call from C has not.
sub sorting { my @sorted = sort { compare() } 2, 1 }
sub sorting_by_name { my @sorted = sort compare 2, 1 }
sub multicall { first { hot() } 1 }
sub matching { 'a' =~ /a(?{ hot() })/ }

sub deferring {
    eval 'use feature "defer"; no warnings; sub deferrer { defer { hot() } 1 } 1' or die $@;
    deferrer();
}

# Much of the time is List::Util's own, between its calls of the block.
sub resting {
    my @numbers = (0) x 10_000;
    repeat(sub { first { $_ } @numbers });
}

package Tied {
    sub TIESCALAR { bless [], 'Tied' }
    sub FETCH { my $sum = bless([], 'Overloaded') + 1 }
}

package Overloaded {
    use overload '+' => \&plus;
    sub plus { my $doomed = bless [], 'Doomed'; undef $doomed; 1 }
}

package Doomed {
    sub DESTROY { kill 'USR1', $$; 1 }
}

sub on_signal { hot() }

sub magic {
    local $SIG{USR1} = \&on_signal;
    tie my $tied, 'Tied';
    my $value = $tied;
}

# Each `eval` starts an evaluator that outlasts it.
sub catching { eval { die } or first { eval { 1 } and hot() } 1; 0 }
sub caught { my @sorted = sort catching 2, 1 }

sub loading {
    write_file('/tmp/Loaded.pm', "package Loaded;\nBEGIN { eval 'main::hot()' }\n1;\n");
    local @INC = '/tmp';
    require Loaded;
}

sub alphabets {
    eval qq{\n#line 1 "/src/données/файл.pl"\nsub größe { 计算() }\nsub 计算 { hot() } 1} or die $@;
    main->can('größe')->();
}

# Most of the time goes to entering and leaving subs that are each in a file of their own.
sub calls {
    eval <<~'PERL' or die $@;
        #line 100 "ping.pl"
        sub ping { my $left = shift; $left && pong($left - 1) }
        #line 200 "pong.pl"
        sub pong { goto &pang }
        #line 300 "pang.pl"
        sub pang { ping(shift) }
        1
        PERL
    repeat(sub { ping(5) for 1 .. 500 });
}

sub threads {
    require threads;
    my $other = 'threads'->create(sub { timed('plain', 'second') });
    timed('plain', 'first');
    $other->join;
}

# Only the new thread has the story's name.
sub threaded {
    write_file('/proc/thread-self/comm', 'between');
    require threads;
    'threads'->create(sub { timed('plain', 'threaded') })->join;
}

sub forks {
    my $child = fork // die $!;
    return waitpid $child, 0 if $child;
    timed('plain', 'worker');
    kill 'KILL', $$;
}

sub descend {
    my ($depth) = @_;
    no warnings 'recursion';    ## no critic (ProhibitNoWarnings)
    if ($depth > 1) { my $less = $depth - 1; descend($less) }
    else            { hot() }
    return;
}
sub deep     { descend(400) }
sub too_deep { descend(900) }

# `embedder.c` has the function, and calls `embedded` by itself.
sub through_xs { my @sorted = sort { call_back(\&compare) } 2, 1 }
sub embedded { timed('plain', 'embedded') }

my $has_ending;
sub ending { $has_ending = 1 }
END { timed('plain', 'ended') if $has_ending }

sub pause {
    syswrite STDOUT, "paused\n";
    sysread STDIN, my $line, 1;
}

timed($_, $_) for @STORIES;    # from the top
