# frozen_string_literal: true

# stories.rb MILLISECONDS STORY...
#
# Acts out each story under a thread name of its own, and reports its CPU time as burn.c does.

require 'zlib'

MILLISECONDS = Integer(ARGV[0])
TEXT = Random.new(1).bytes(200_000)

def now
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)
end

def timed(story, thread = story)
  earlier = File.read('/proc/thread-self/comm').chomp
  File.write('/proc/thread-self/comm', thread)
  start = now
  send(story)
  $stdout.syswrite("burned #{now - start} ns as pid #{Process.pid}, ns_pid #{Process.pid}, thread #{thread}\n")
  File.write('/proc/thread-self/comm', earlier)
end

def spin(count)
  count -= 1 while count >= 1 # in spin
end

def hot(milliseconds = MILLISECONDS)
  deadline = now + (milliseconds * 1_000_000)
  spin(50_000) while now < deadline
end

module Shop
  module Pricing
    def price
      'a' =~ /a/
      [1].each do
        [2].each { hot } # from block
      end
    end
  end

  class Cart
    include Pricing
    # Far more than a step of the search through a class's shapes passes.
    30.times { |number| instance_variable_set("@setting#{number}", 'Decoy') }

    def self.checkout
      new.total # from checkout
    end

    def total
      price # from total
    end
  end
end

def plain = Shop::Cart.checkout

# Its first variable looks like a name.
NAMELESS = [Class.new do
  @name = 'Decoy'
  def work = hot
end].freeze

def anonymous = NAMELESS[0].new.work

def rescued
  raise 'on purpose'
rescue RuntimeError
  hot
end

def through_c
  deadline = now + (MILLISECONDS * 1_000_000)
  [2, 1].sort { |one, other| hot(5) || (one <=> other) } while now < deadline
end

def library
  deadline = now + (MILLISECONDS * 1_000_000)
  Zlib::Deflate.deflate(TEXT) while now < deadline
end

def threads
  other = Thread.new { timed('library', 'without_lock') }
  timed('hot', 'with_lock')
  other.join
end

def fibers
  fiber = Fiber.new { loop { Fiber.yield(hot(MILLISECONDS / 10)) } }
  10.times { fiber.resume }
end

def forks = Process.wait(fork { timed('plain', 'worker') })

# rubocop:disable Security/Eval, Style/EvalWithLocation
def alphabets
  eval("def größe = 计算\ndef 计算 = hot", binding, '/src/données/файл.rb', 1)
  send('größe')
end

# So many instructions that the call's is in a later block of the line table's index.
def long
  eval("def lengthy(value)\n#{"value += 1\n" * 700}hot\nvalue\nend", binding, 'long.rb', 1)
  lengthy(0)
end

def for_even = hot(1)
def for_oddd = hot(1)

def reused
  MILLISECONDS.times do |number|
    kind = %w[even oddd][number % 2]
    eval("def #{kind}_#{number} = for_#{kind}", binding, "#{kind}.rb", 1)
    send("#{kind}_#{number}")
    Object.remove_method("#{kind}_#{number}")
    (number % 50 == 49 ? GC.compact : GC.start(full_mark: false)) if number % 5 == 4
  end
end
# rubocop:enable Security/Eval, Style/EvalWithLocation

def descend(depth) = depth > 1 ? descend(depth - 1) : hot
def deep = descend(400)
def too_deep = descend(900)

def pause
  $stdout.syswrite("paused\n")
  $stdin.gets
end

ARGV.drop(1).each { |story| timed(story) }
