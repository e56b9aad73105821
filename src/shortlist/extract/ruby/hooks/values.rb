# Serializes a value as code that evaluates to an equal value, and fingerprints mutable state.
module Shortlist
  module Values
    class SerializationError < StandardError; end

    MAX_DEPTH = 20
    MAX_OBJECTS = 3_000
    CLASS_METHOD = Kernel.instance_method(:class)

    class << self
      # Returns an expression that equals `value`, or nil if none is known.
      def try_serialize(value)
        code = serialize_value(value, 0)
        code if TOPLEVEL_BINDING.dup.eval(code) == value
      rescue StandardError, ScriptError
        nil
      end

      # Returns an expression for the array or hash `value` with its elements sorted.
      def try_serialize_sorted(value)
        return unless value.instance_of?(Array) || value.instance_of?(Hash)

        sorted = value.sort_by { |element| serialize_value(element, 0) }
        try_serialize(value.is_a?(Hash) ? sorted.to_h : sorted)
      end

      # Returns a digest of everything reachable from `value`, and the ids of the objects in it
      # whose state is unreadable. Closures are not followed into `top_level_names`.
      def take_fingerprint(value, top_level_names)
        @top_level_names = top_level_names
        states, opaque_ids, visited, pending = [], [], {}.compare_by_identity, [value]
        until pending.empty?
          item = pending.pop
          if visited[item]
            states << item.__id__
            next
          end
          visited[item] = true
          break opaque_ids << value.__id__ if visited.size > MAX_OBJECTS

          states << read_state(item, pending, opaque_ids)
        end
        [states.hash, opaque_ids]
      end

      private

      # Returns the state of `item` itself, and adds the objects that it refers to to `pending`.
      def read_state(item, pending, opaque_ids)
        return item.__id__ unless Kernel === item

        names = item.instance_variables
        pending.concat(names.map { |name| item.instance_variable_get(name) })
        case item
        when Numeric, Symbol, String, Regexp, Range, Time, MatchData, nil, true, false
          [item.hash, item.frozen?]
        when Array, Hash, Struct
          pending.concat(item.is_a?(Hash) ? item.flatten : item.to_a)
          [item.size, item.frozen?]
        when Proc
          pending.concat(list_captured_values(item))
          item.__id__
        when Module
          pending.concat(item.class_variables.map { |name| item.class_variable_get(name) })
          names
        else
          opaque_ids << item.__id__ if native?(item)
          [item.__id__, names, item.frozen?, item.singleton_methods]
        end
      end

      # Omits the transcript's own variables, which are tracked by name.
      def list_captured_values(block)
        names = block.binding.local_variables - @top_level_names
        names.map { |name| block.binding.local_variable_get(name) }
      rescue ArgumentError
        [] # The block is written in C.
      end

      # Returns true if part of the class of `item` is written in C, as for enumerators and files.
      def native?(item)
        classes = CLASS_METHOD.bind_call(item).ancestors.grep(Class) - [Object, BasicObject]
        return false if classes.any? { |type| %w[Date Exception Data].include?(type.name) }

        classes.any? do |type|
          type.instance_methods(false).any? { |name| !type.instance_method(name).source_location }
        end
      end

      def serialize_value(value, depth)
        raise SerializationError if depth > MAX_DEPTH

        inner = ->(element) { serialize_value(element, depth + 1) }
        case CLASS_METHOD.bind_call(value).name
        when "NilClass", "TrueClass", "FalseClass", "Integer", "Symbol", "Regexp" then value.inspect
        when "String"
          is_binary = value.encoding == Encoding::BINARY && !value.ascii_only?
          is_binary ? "#{value.inspect}.b" : value.inspect
        when "Float"
          value.infinite? ? "#{"-" if value.negative?}Float::INFINITY" : value.inspect
        when "Array" then "[#{value.map(&inner).join(", ")}]"
        when "Set" then "Set[#{value.map(&inner).join(", ")}]"
        when "Hash"
          pairs = value.map { |key, item| "#{serialize_key(key, inner)} #{inner[item]}" }
          pairs.empty? ? "{}" : "{ #{pairs.join(", ")} }"
        when "Range"
          "(#{inner[value.begin]}#{value.exclude_end? ? "..." : ".."}#{inner[value.end]})"
        when "Rational" then "Rational(#{value.numerator}, #{value.denominator})"
        when "Complex" then "Complex(#{inner[value.real]}, #{inner[value.imaginary]})"
        when "BigDecimal" then "BigDecimal(#{value.to_s("F").inspect})"
        when "Date" then "Date.new(#{value.year}, #{value.month}, #{value.day})"
        when "Encoding" then "Encoding::#{value.name.upcase.tr("-", "_")}"
        when "Class", "Module" then value.name or raise SerializationError
        else
          raise SerializationError unless value.is_a?(Struct)

          "#{inner[value.class]}.new(#{value.to_a.map(&inner).join(", ")})"
        end
      end

      def serialize_key(key, inner)
        key.is_a?(Symbol) && key.match?(/\A[a-z_]\w*\z/i) ? "#{key}:" : "#{inner[key]} =>"
      end
    end
  end
end
