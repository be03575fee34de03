# frozen_string_literal: true

# gaps.rb ADDON DEPTH ARGUMENT...: runs bench/gaps.c from an extension, under DEPTH Ruby frames, each of
# another class and file.

addon, depth, *rest = ARGV
ENV['GAPS_WORDS'] = ['gaps', '1', *rest].join(' ')
body = (1..20).map { |line| "value = [value, #{line}].size.to_s\n" }.join
call = "require(#{addon.dump})"
(Integer(depth) - 3).times do |level|
  source = "class Handler#{level}\ndef handle_request(value)\n#{body}#{call}\nend\nend"
  eval(source, TOPLEVEL_BINDING, "/srv/app/lib/handlers/handler_#{level}.rb") # rubocop:disable Security/Eval
  call = "Handler#{level}.new.handle_request('')"
end
eval(call) # rubocop:disable Security/Eval
