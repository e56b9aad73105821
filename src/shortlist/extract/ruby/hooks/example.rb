# Rebuilds the groups around an RSpec example, and runs a block instead of the example.
require "rspec/core"

module Shortlist
  module Example
    class << self
      attr_reader :action

      # Reads .rspec, as the rspec command would.
      def configure_rspec = RSpec::Core::ConfigurationOptions.new([]).configure(RSpec.configuration)

      # Yields the binding of the example `origin`, while its hooks and lets are active.
      def with_binding(origin, &action)
        @action = action
        preamble, *groups = origin["support"]
        example = "it { Shortlist::Example.action.call(binding) }"
        code = groups.each_slice(2).reverse_each.reduce(example) do |inner, (heading, setup)|
          "#{heading} do\n#{setup}\n#{inner}\nend"
        end
        configure_rspec
        eval("#{preamble}\n#{code}", TOPLEVEL_BINDING.dup, origin["test"])
        RSpec.configuration.with_suite_hooks { RSpec.world.example_groups.each(&:run) }
        failure = RSpec.world.all_examples.filter_map(&:exception).first
        abort "shortlist: the example could not be set up: #{failure.message.strip}" if failure
      end
    end
  end
end
