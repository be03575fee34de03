# frozen_string_literal: true

# python_host.rb MILLISECONDS NAME=FUNCTION...
#
# Embeds CPython, and calls each function of guest.py under that thread name. The function `ruby` stays in Ruby.

require 'fiddle'

MILLISECONDS = Integer(ARGV[0])
LIBRARY = Fiddle::Handle.new('libpython3.11.so.1.0', Fiddle::RTLD_GLOBAL | Fiddle::RTLD_NOW)
RUN = Fiddle::Function.new(LIBRARY['PyRun_SimpleString'], [Fiddle::TYPE_VOIDP], Fiddle::TYPE_INT, need_gvl: true)
WAY_BACK = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_VOID, [Fiddle::TYPE_INT]) { |milliseconds| hot(milliseconds) }

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)

def spin(count)
  count -= 1 while count >= 1
end

def hot(milliseconds)
  deadline = now + (milliseconds * 1_000_000)
  spin(50_000) while now < deadline
end

def python(code) = RUN.call(code).zero? || abort('Python has failed')

def timed(story, function)
  File.write('/proc/thread-self/comm', story)
  start = now
  function == 'ruby' ? hot(MILLISECONDS) : python("guest.#{function}(host, #{MILLISECONDS})")
  $stdout.syswrite("burned #{now - start} ns as pid #{Process.pid}, ns_pid #{Process.pid}, thread #{story}\n")
  File.write('/proc/thread-self/comm', 'between')
end

Fiddle::Function.new(LIBRARY['Py_InitializeEx'], [Fiddle::TYPE_INT], Fiddle::TYPE_VOID).call(0)
python(<<~PYTHON)
  import ctypes, guest
  way_back = ctypes.CFUNCTYPE(None, ctypes.c_int)(#{WAY_BACK.to_i})
  def host(_name, milliseconds): way_back(milliseconds)
PYTHON
ARGV.drop(1).each { |story| timed(*story.split('=')) }
