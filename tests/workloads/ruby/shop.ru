# frozen_string_literal: true

require 'erb'
require 'json'

page = ERB.new('<ul><% items.each do |item| %><li><%= ERB::Util.h(item.to_json) %></li><% end %></ul>')
run(lambda do |request|
  items = Array.new(30) { |number| { number:, path: request['PATH_INFO'] } }
  [200, { 'content-type' => 'text/html' }, [page.result_with_hash(items:)]]
end)
