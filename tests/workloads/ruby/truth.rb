# frozen_string_literal: true

# truth.rb SEED SECONDS HAZARD...
#
# A class or a method with EraNNNNN in its name runs only under that thread name.

SOURCE = <<~RUBY
  def step(state) = (state * 31 + 7) & 0xffff
  def ERA = 99.times { (0..1999).inject { |state, _| step(state) } }
RUBY

def live(name, era)
  File.write('/proc/thread-self/comm', name)
  era.new.send(name.downcase)
  File.write('/proc/thread-self/comm', 'between')
end

def define(name, era)
  Object.const_set(name, era)
  era.class_eval(SOURCE.sub('ERA', name.downcase), "#{name}.rb")
  yield era
  Object.send(:remove_const, name)
end

def free(name) = define(name, Class.new) { |era| live(name, era) }

def threads(name) = Thread.new { free(name) }.join

def fibers(name) = Fiber.new { free(name) }.resume

# The original has a name that is never the thread's.
class Era00000
  def step(state) = state
end

def copy(name) = define(name, Era00000.dup) { |era| live(name, era) }

def compact(name)
  define(name, Class.new) do |era|
    GC.compact
    live(name, era)
  end
end

seed, seconds, *hazards = ARGV
random = Random.new(Integer(seed))
finish = Time.now + Integer(seconds)
(1..).each do |era|
  break if Time.now > finish

  send(hazards.sample(random:), format('Era%05d', era))
  GC.start if random.rand(4).zero?
end
