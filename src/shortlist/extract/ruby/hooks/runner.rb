# The process that replays a Ruby transcript. replay.py describes its plan and results.
def shortlist_empty_scope = binding

require "json"
require "stringio"
require_relative "guard"
require_relative "values"

module Shortlist
  class StepRunner
    TRANSCRIPT_FILE_NAME = "(irb)"
    MAX_CAPTURED_LENGTH = 20_000
    RANDOM_CALL = /\b(rand|sample|shuffle!?|Random|SecureRandom)\b/
    WRONG_CALL_MESSAGE = /wrong number of arguments|(missing|unknown) keyword/
    EARLIER_ERROR_REASON = "an earlier statement of the same input raised an error"

    class BoundedBuffer < StringIO
      def write(*parts) = size < MAX_CAPTURED_LENGTH ? super : 0
    end

    def initialize(plan)
      @plan = plan
      @fingerprints = {}
      @fixtures = plan.dig("origin", "fixtures") || []
      @input_source = plan["steps"].compact.map { |step| step["code"] }.join("\n")
      $LOAD_PATH.unshift(File.join(plan["project"], "lib"), *plan["paths"])
      shift_clock(plan["clock_offset"]) unless plan["clock_offset"].zero?
      watch_environment
      Guard.install_hooks(plan)
    end

    # Evaluates the steps in the binding `scope`, and writes an observation for each.
    def run_steps(scope)
      @scope, $VERBOSE = scope, false
      Dir.chdir(File.join(@plan["run_directory"], "work"))
      File.open(@plan["results"], "w") do |results|
        has_raised = false
        @plan["steps"].each do |step|
          observation =
            if !step then {}
            elsif step["continues_entry"] && has_raised then { stop_reason: EARLIER_ERROR_REASON }
            else observe_step(step)
            end
          has_raised = observation.key?(:error) || observation.key?(:stop_reason)
          results.syswrite("#{JSON.generate(observation)}\n")
        end
      end
    end

    private

    def observe_step(step)
      observation = { changed_names: [] }
      used_names = step["used_names"]
      take_fingerprints(used_names & @fixtures, used_names - @fixtures) if @plan["track_changes"]
      original_streams = $stdout, $stderr
      stderr = BoundedBuffer.new(+"")
      $stdout, $stderr = BoundedBuffer.new(+""), stderr
      begin
        value = execute_step(step, observation)
        observation[:stdout] = normalize_text($stdout.string)
        Guard.with_observation(observation) { describe_value(value, step, observation) }
      rescue Exception => e
        observation[:stdout] = normalize_text($stdout.string)
        describe_error(e, observation)
      ensure
        $stdout, $stderr = original_streams
        observation[:stderr] = normalize_text(stderr.string)
      end
      observation.delete(:blocked_effect) if step["is_import"] && !observation[:error]
      record_randomness(step["code"], observation)
      observation[:changed_names].concat(collect_changes(step)) if @plan["track_changes"]
      observation
    end

    def execute_step(step, observation)
      directory = step["is_import"] ? @plan["project"] : Dir.pwd
      scope = step["is_import"] ? TOPLEVEL_BINDING : @scope
      value = in_directory(directory) do
        Guard.with_observation(observation) { scope.eval(step["code"], TRANSCRIPT_FILE_NAME) }
      end
      result_name = step["result_name"]
      @scope.local_variable_set(result_name, value) if result_name && step["is_expression"]
      value
    end

    def in_directory(directory)
      return yield if directory == Dir.pwd

      Dir.chdir(directory) { yield.tap { $LOAD_PATH.map! { |path| File.expand_path(path) } } }
    end

    def record_randomness(code, observation)
      @is_seeded ||= code.match?(/\bsrand\b/)
      observation[:is_nondeterministic] = code.match?(RANDOM_CALL)
      return unless @is_seeded && code.match?(/\bsrand\b|#{RANDOM_CALL}/)

      Guard.with_observation(observation) { Guard.record_state_change("random") }
    end

    def variable?(name)
      if name.match?(/\A[a-z_]\w*\z/)
        return @scope.local_variable_defined?(name) || @fixtures.include?(name)
      end

      name.match?(/\A[@$]?[A-Za-z_]\w*\z/) && !name.match?(/\A(ENV|ARGF|STD|\$std)/) &&
        @scope.eval("defined?(#{name})")
    end

    def take_fingerprints(*name_lists)
      name_lists.flatten.each do |name|
        next unless variable?(name)

        @fingerprints[name] ||= Values.take_fingerprint(@scope.eval(name), @scope.local_variables)
      rescue StandardError
        next # The step that uses a failing let reports the error.
      end
    end

    # Returns the variables that changed, or that share unreadable state with one that `step` used.
    def collect_changes(step)
      used_opaque_ids = step["used_names"].flat_map { |name| @fingerprints.dig(name, 1) || [] }
      previous = @fingerprints
      @fingerprints = {}
      take_fingerprints(previous.keys, step["binds"])
      changed = previous.select do |name, (digest, opaque_ids)|
        @fingerprints.dig(name, 0) != digest || opaque_ids.intersect?(used_opaque_ids)
      end
      changed.keys
    end

    def describe_value(value, step, observation)
      text = normalize_text(Kernel === value ? value.inspect : "#<BasicObject>")
      observation[:alternate_values] = [text]
      has_value = (step["is_expression"] || step["result_name"]) && !step["is_import"]
      return unless has_value && Kernel === value
      return if value.nil? && !observation[:stdout].empty? # As after puts.

      observation[:value] = text
      if value.instance_of?(String) && value.valid_encoding?
        observation[:string_value] = normalize_text(value)
      end
      observation[:type_code] = [true, false].include?(value) ? "Boolean" : value.class.name
      observation[:is_inspection] = [Method, UnboundMethod, Binding].any? { |type| type === value }
      code = Values.try_serialize(value) if text.size < MAX_CAPTURED_LENGTH
      return unless code

      observation[:value_code] = code
      observation[:alternate_values] << code
      observation[:sorted_code] = Values.try_serialize_sorted(value)
      observation[:required_names] = code.scan(/\b[A-Z]\w*/).uniq
    end

    def describe_error(error, observation)
      message = error.respond_to?(:original_message) ? error.original_message : error.message
      message = normalize_text(message)
      is_user_message = user_message?(message, error.backtrace_locations&.first)
      is_wrong_call = error.is_a?(ArgumentError) && message.match?(WRONG_CALL_MESSAGE)
      is_mistake = error.is_a?(NameError) || error.is_a?(ScriptError) || is_wrong_call
      observation.update(
        error: error.class.name || "Exception",
        message: message,
        type_code: error.class.ancestors.grep(Class).filter_map(&:name).first,
        is_user_message: is_user_message,
        is_typo: is_mistake && !is_user_message && !error.is_a?(NotImplementedError)
      )
    end

    # Ruby's own messages change between versions. A user's message appears in the source.
    def user_message?(message, location)
      source =
        if location&.path == TRANSCRIPT_FILE_NAME then @input_source
        elsif location&.absolute_path&.start_with?(@plan["project"])
          File.readlines(location.absolute_path)[location.lineno - 1]
        end
      return false unless source&.match?(/\b(raise|fail)\b/)

      message.scan(/\w+/).first(1).any? { |token| source.include?(token) }
    end

    def normalize_text(text) = text.to_s[0, MAX_CAPTURED_LENGTH].dup.force_encoding("UTF-8").scrub

    def shift_clock(seconds)
      require "date"
      Time.singleton_class.prepend(Module.new do
        define_method(:now) { |**options| super(**options) + seconds }
        define_method(:new) do |*parts, **options|
          parts.empty? ? super(**options) + seconds : super(*parts, **options)
        end
      end)
      Date.define_singleton_method(:today) { |*| Time.now.to_date }
      DateTime.define_singleton_method(:now) { |*| Time.now.to_datetime }
    end

    def watch_environment
      watch_environment_lookups
      bulk_readers = %i[to_h to_a values values_at slice each select map]
      Guard.intercept_methods(ENV.singleton_class, *bulk_readers) do
        Guard.observation[:direct_environment_read] ||= "ENV"
      end
      Guard.intercept_methods(ENV.singleton_class, :[]=, :store, :delete, :update) do
        Guard.record_state_change("environment")
      end
    end

    # Reports each variable that user code reads, unless the transcript set its value.
    def watch_environment_lookups
      plan, input_source, initial_values = @plan, @input_source, ENV.to_h
      ENV.singleton_class.prepend(Module.new do
        %i[[] fetch].each do |reader|
          define_method(reader) do |name, *rest, &block|
            value = super(name, *rest, &block)
            path = caller_locations(1, 1).first.path
            is_direct = path == TRANSCRIPT_FILE_NAME
            in_project = File.expand_path(path).start_with?(plan["project"])
            is_user_code = is_direct || (in_project && !path.include?("/gems/"))
            next value unless Guard.observation && is_user_code && key?(name)
            next value if value != initial_values[name] && input_source.include?(value)

            if is_direct
              Guard.observation[:direct_environment_read] ||= name
            else
              Guard.record_item(:environment_reads, name)
            end
            plan["scramble_environment"] ? value.tr("a-zA-Z0-9", "b-zaB-ZA1-90") : value
          end
        end
      end)
    end
  end
end

# The lambda keeps these variables out of the top-level binding, in which imports are evaluated.
-> do
  plan = JSON.parse(File.read(ARGV.pop))
  runner = Shortlist::StepRunner.new(plan)
  if plan["origin"]
    require_relative "example"
    Dir.chdir(plan["project"])
    Shortlist::Example.with_binding(plan["origin"]) { |scope| runner.run_steps(scope) }
  else
    runner.run_steps(shortlist_empty_scope)
  end
  exit!(0)
end.call
