# Runs an RSpec example, and then opens irb on its final state.
require_relative "capture"
require_relative "example"

Shortlist::Example.with_binding(Shortlist::Capture::SETTINGS["origin"]) do |scope|
  begin
    Shortlist::Capture::SETTINGS["statements"].each { |statement| scope.eval(statement) }
  rescue Exception => e
    warn "the example failed: #{e.message.strip}"
  end
  IRB.setup(nil, argv: ARGV)
  IRB::Irb.new(IRB::WorkSpace.new(scope)).run(IRB.conf)
end
